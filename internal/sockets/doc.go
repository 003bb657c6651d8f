// Package sockets tells which local sockets are connected to which, and who holds them.
// It is empty on all systems but Linux. The keeper imports it, so it does without package net.
package sockets
