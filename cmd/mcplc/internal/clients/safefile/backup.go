package safefile

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/internal/statedir"
)

// keptBackups is how many backups of one file stay: its first, and the latest.
const keptBackups = 10

func backUp(dir, target string, data io.Reader) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(dir, backupPrefix(target)+time.Now().UTC().Format("20060102T150405.000Z-")+rand.Text()[:6])
	return path, statedir.WriteFileFunc(path, func(temp *os.File) error {
		_, err := io.Copy(temp, data)
		return err
	})
}

// ID names a resolved path in a file name. It has a hash of the whole path, since many
// files are called mcp.json.
func ID(target string) string {
	sum := sha256.Sum256([]byte(target))
	return fmt.Sprintf("%.40s-%x", strings.TrimLeft(filepath.Base(target), "."), sum[:4])
}

func backupPrefix(target string) string { return ID(target) + "-" }

// LatestBackups returns the path of each file's latest backup in dir, by its [ID].
func LatestBackups(dir string) map[string]string {
	latest, name := map[string]string{}, regexp.MustCompile(`^(.*-[0-9a-f]{8})-\d{8}T[\d.]+Z-\w+$`)
	entries, _ := os.ReadDir(dir) // none was made yet
	for _, entry := range entries {
		if match := name.FindStringSubmatch(entry.Name()); match != nil {
			latest[match[1]] = filepath.Join(dir, entry.Name())
		}
	}
	return latest
}

// prune removes old backups. It ignores errors: one that stays does no harm.
func prune(dir, target string) {
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), backupPrefix(target)) })
	for i := 1; i <= len(entries)-keptBackups; i++ {
		_ = os.Remove(filepath.Join(dir, entries[i].Name()))
	}
}
