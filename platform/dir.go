package platform

import "github.com/mcplc/mcplc/internal/statedir"

// PrivateDir creates a directory for the caller alone, or checks that an existing one
// is: whoever can write the log decides who is killed. It heeds MCPLC_TRUST_GROUP.
func PrivateDir(dir string) error { return statedir.Create(dir, false) }
