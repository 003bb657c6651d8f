package filelock

import "io"

// Stamp writes into the locked file which file it is, so that [Copied] can tell it
// from a copy. A copy of a held lock is free, and says nothing about the holder.
func (l *Lock) Stamp() error {
	id, err := fileID(l.file)
	if err == nil {
		_, err = l.file.WriteAt([]byte(id), 0)
	}
	return err
}

// Copied reports whether the file was stamped as another. One without a stamp is not.
func Copied(path string) bool {
	f, err := open(path, tryShared)
	if err != nil {
		return false
	}
	defer f.Close()
	stamp, _ := io.ReadAll(io.LimitReader(f, 128))
	id, err := fileID(f)
	return len(stamp) > 0 && (err != nil || id != string(stamp))
}
