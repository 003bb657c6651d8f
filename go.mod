module github.com/mcplc/mcplc

// Each version here is the oldest that is known to pass, so that adding mcplc raises little in another
// program. Raise one only for a reason, and note it. .ci/newest builds with the newest.
// The MCP SDK needs Go 1.25.
go 1.25.0

require (
	github.com/agnivade/levenshtein v1.0.1
	github.com/aymanbagabas/go-udiff v0.4.0 // Lines
	github.com/creack/pty v1.1.10 // a controlling terminal with this Go
	github.com/dustin/go-humanize v1.0.0
	github.com/fsnotify/fsnotify v1.9.0 // earlier ones mishandle links, and on macOS leak descriptors to children
	github.com/fxamacker/cbor/v2 v2.9.1 // TimeRFC3339NanoUTC
	github.com/google/jsonschema-go v0.4.3
	github.com/google/uuid v1.2.0 // NewString
	github.com/joho/godotenv v1.5.1 // values of several lines
	github.com/modelcontextprotocol/go-sdk v1.8.0 // ClientSessionOptions.ProtocolVersion
	github.com/pelletier/go-toml/v2 v2.4.0 // the place of every error
	github.com/rogpeppe/go-internal v1.14.1 // testscript.Main
	github.com/shirou/gopsutil/v3 v3.24.5 // the last of v3; it serves systems that the tests cannot run on
	github.com/spf13/cobra v1.9.1 // CompletionFunc
	github.com/spf13/pflag v1.0.7 // InvalidValueError
	github.com/stretchr/testify v1.10.0
	github.com/tailscale/hujson v0.0.0-20250605163823-992244df8c5a
	go.etcd.io/bbolt v1.4.0 // its package errors
	go.uber.org/goleak v1.3.0 // IgnoreAnyFunction
	go.yaml.in/yaml/v3 v3.0.2
	golang.org/x/sync v0.20.0
	golang.org/x/sys v0.45.0 // windows.NtQueryInformationFile
	golang.org/x/term v0.1.0
	golang.org/x/text v0.3.8 // earlier ones have known vulnerabilities
	pgregory.net/rapid v0.5.5 // generics
)

require (
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/go-ole/go-ole v1.2.6 // indirect
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/kr/text v0.2.0 // indirect
	github.com/lufia/plan9stats v0.0.0-20211012122336-39d0f177ccd0 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	github.com/power-devops/perfstat v0.0.0-20210106213030-5aafc221ea8c // indirect
	github.com/segmentio/asm v1.1.3 // indirect
	github.com/segmentio/encoding v0.5.4 // indirect
	github.com/shoenig/go-m1cpu v0.2.2 // indirect; earlier ones call into macOS as each program starts
	github.com/tklauser/go-sysconf v0.3.12 // indirect
	github.com/tklauser/numcpus v0.6.1 // indirect
	github.com/x448/float16 v0.8.4 // indirect
	github.com/yosida95/uritemplate/v3 v3.0.2 // indirect
	github.com/yusufpapurcu/wmi v1.2.4 // indirect
	golang.org/x/oauth2 v0.35.0 // indirect
	golang.org/x/time v0.15.0 // indirect
	golang.org/x/tools v0.42.0 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)

ignore node_modules
