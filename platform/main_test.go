package platform_test

import (
	"testing"

	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestMain(m *testing.M) {
	fixture.Main()
	m.Run()
}
