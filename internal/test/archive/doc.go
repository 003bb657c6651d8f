// Package archive tests that logs which earlier versions wrote still open whole.
//
// Its testdata comes from real runs, by testdata/record.sh. Never record a committed
// log again: it stands for the logs that users have. Add one for each new format.
package archive
