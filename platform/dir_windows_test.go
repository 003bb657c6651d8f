package platform_test

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/mcplc/mcplc/platform"
)

func currentUser(t *testing.T) *windows.SID {
	t.Helper()
	token, err := windows.GetCurrentProcessToken().GetTokenUser()
	require.NoError(t, err)
	return token.User.Sid
}

// sharedDir makes a directory in which everyone has the given rights.
func sharedDir(t *testing.T, rights string) string {
	t.Helper()
	dir := t.TempDir()
	security, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;" + currentUser(t).String() + ")(A;OICI;" + rights + ";;;WD)")
	require.NoError(t, err)
	list, _, err := security.DACL()
	require.NoError(t, err)
	const what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	require.NoError(t, windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, what, nil, nil, list, nil))
	return dir
}

func TestPrivateDirRefusesAnAccessListThatLetsOthersWrite(t *testing.T) {
	assert.NoError(t, platform.PrivateDir(sharedDir(t, "FR")))

	shared := sharedDir(t, "FA")
	suggested := filepath.Join(shared, "mcplc")
	require.ErrorContains(t, platform.PrivateDir(shared), suggested)
	require.NoError(t, platform.PrivateDir(suggested))
	require.NoError(t, platform.PrivateDir(suggested), "and again")

	security, err := windows.GetNamedSecurityInfo(suggested, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	require.NoError(t, err)
	list, _, err := security.DACL()
	require.NoError(t, err)
	require.NotZero(t, list.AceCount)
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		require.NoError(t, windows.GetAce(list, i, &entry))
		sid := (*windows.SID)(unsafe.Pointer(&entry.SidStart))
		// Wine adds the system to every list.
		assert.True(t, sid.Equals(currentUser(t)) || sid.IsWellKnown(windows.WinLocalSystemSid), "%v has access", sid)
	}
}

func TestPrivateDirMakesParentsButReplacesNoFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	require.NoError(t, platform.PrivateDir(dir+`\`))
	file := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	assert.ErrorContains(t, platform.PrivateDir(file), "cannot create the state directory")
}
