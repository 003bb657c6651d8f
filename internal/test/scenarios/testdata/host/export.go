package main

import "C"

//export serve
func serve() { Serve() }
