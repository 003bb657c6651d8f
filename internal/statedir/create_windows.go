package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

// deleteChild is FILE_DELETE_CHILD.
const deleteChild = 0x40

// writeRights each let their holder change a directory's files, or gain the right to.
const writeRights = windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | deleteChild | windows.DELETE |
	windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_WRITE | windows.GENERIC_ALL

// create trusts no group: an access list has no one group that goes with the directory.
func create(dir string, _ bool) error {
	token, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return os.NewSyscallError("GetTokenInformation", err)
	}
	user := token.User.Sid
	if err := createPrivate(dir, user); err != nil {
		return fmt.Errorf("cannot create the state directory: %w; name another with --dir or MCPLC_DIR", err)
	}
	security, err := windows.GetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return fmt.Errorf("cannot read who may write state directory %s: %w; name another with --dir or MCPLC_DIR", dir, err)
	}
	if writtenByOthers(security, user) {
		return fmt.Errorf("state directory %s can be written by other users; use a private subfolder on an NTFS drive, such as %s",
			dir, filepath.Join(dir, "mcplc"))
	}
	if owner, _, err := security.Owner(); err != nil || owner == nil || !trusted(owner, user) {
		return fmt.Errorf("state directory %s belongs to another user; use a private folder, such as %s", dir, filepath.Join(dir, "mcplc"))
	}
	return nil
}

// createPrivate gives a new directory its access list as it is made, with nothing
// inherited from above and the same for all that will be in it.
func createPrivate(dir string, user *windows.SID) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	dir = filepath.Clean(dir)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	security, err := windows.SecurityDescriptorFromString(fmt.Sprintf("O:%[1]sD:P(A;OICI;FA;;;%[1]s)", user))
	if err != nil {
		return err
	}
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		attributes := windows.SecurityAttributes{SecurityDescriptor: security}
		attributes.Length = uint32(unsafe.Sizeof(attributes))
		err = windows.CreateDirectory(name, &attributes)
	}
	if errors.Is(err, fs.ErrExist) { // another process was quicker, or it is a file
		return os.MkdirAll(dir, 0o700)
	} else if err != nil {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: err}
	}
	return nil
}

// writtenByOthers also counts entries that only the files in the directory inherit,
// and any that it cannot judge.
func writtenByOthers(security *windows.SECURITY_DESCRIPTOR, user *windows.SID) bool {
	list, _, err := security.DACL()
	if err != nil || list == nil { // without a list, everyone may do anything
		return true
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return true
		}
		if entry.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE || entry.Mask&writeRights == 0 {
			continue
		}
		if entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || !trusted((*windows.SID)(unsafe.Pointer(&entry.SidStart)), user) {
			return true
		}
	}
	return false
}

// trusted is true of the user, of those who can take any file anyway, and of the
// placeholders for a file's owner.
func trusted(sid, user *windows.SID) bool {
	return sid.Equals(user) || slices.ContainsFunc([]windows.WELL_KNOWN_SID_TYPE{
		windows.WinLocalSystemSid, windows.WinBuiltinAdministratorsSid, windows.WinCreatorOwnerSid, windows.WinCreatorOwnerRightsSid,
	}, sid.IsWellKnown)
}
