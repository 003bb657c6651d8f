//go:build darwin || freebsd

package proc

import (
	"crypto/sha256"
	"encoding/hex"
)

// machineID hides a host's id, which is confidential.
func machineID(id string) string {
	sum := sha256.Sum256([]byte(id + "mcplc"))
	return hex.EncodeToString(sum[:8])
}
