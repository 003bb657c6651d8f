// Package compat tests that this version of mcplc and a released one work side by side.
//
// .ci/compat builds each release and names its program in MCPLC_TEST_RELEASE. Without
// that variable the tests are skipped.
package compat
