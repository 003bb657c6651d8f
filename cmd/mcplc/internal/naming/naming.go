// Package naming calls a command line what a person would: "server-everything", not "npx".
package naming

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/internal/redact"
)

// Server names the server that a command line starts in the current directory.
func Server(words []string) string {
	dir, _ := os.Getwd() // without it, a few names are less telling
	return cmp.Or(withoutSecrets(words, func(words []string) string {
		if len(words) == 1 && strings.Contains(words[0], " -") {
			words = strings.Fields(words[0]) // a whole command line, given as the command
		}
		return name(words, dir)
	}), "server")
}

// Program names a running program by its command line, or returns "".
func Program(words []string) string { return withoutSecrets(words, program) }

// withoutSecrets names a command line by what may be stored of it. A name is cut from
// the words that show a secret for one, so afterwards it would be too late.
func withoutSecrets(words []string, name func([]string) string) string {
	r := redact.New(os.Environ(), words)
	clean := r.Text(name(r.Args(words)))
	if before, _, masked := strings.Cut(clean, redact.Mask); masked {
		return strings.TrimRight(before, " -_.:=")
	}
	return clean
}

func program(words []string) string {
	if len(words) == 0 {
		return ""
	}
	// A macOS application's helpers go by the outermost bundle.
	if bundle, _, ok := strings.Cut(words[0], ".app/Contents/"); ok && !strings.HasSuffix(bundle, "/Python") {
		return path.Base(bundle)
	}
	if len(words) == 1 && !strings.ContainsAny(words[0], `/\`) || strings.Contains(words[0], " --") {
		// A program that sets its own title leaves one word with spaces.
		title, _, _ := strings.Cut(words[0], " ")
		words = []string{title}
	}
	words = slices.Clone(words)
	words[0] = strings.TrimPrefix(words[0], "-") // a login shell
	if r := runnerFor(programName(words[0])); r.takes == aScript && !slices.Contains(words, "-c") {
		return name(words, "")
	}
	return programName(words[0])
}

func name(words []string, dir string) string {
	if len(words) == 0 {
		return ""
	}
	program := programName(words[0])
	r := runnerFor(program)
	if r.takes == nothing {
		return fileName(words[0], dir)
	}
	for rest := words[1:]; len(rest) > 0; rest = rest[1:] {
		word, value := rest[0], ""
		if len(rest) > 1 {
			value = rest[1]
		}
		switch {
		case r.shell && (strings.EqualFold(word, "/c") || strings.HasPrefix(word, "-") && strings.HasSuffix(word, "c")):
			return cmp.Or(name(lastCommand(rest[1:]), dir), program)
		case word == "-m" && strings.HasPrefix(program, "py"):
			return moduleName(value)
		case listed(r.inline, word):
			return program
		case listed("--directory --project --prefix", word):
			dir, rest = value, rest[min(1, len(rest)-1):]
		case r.takesValue(word):
			rest = rest[min(1, len(rest)-1):]
		case strings.HasPrefix(word, "-"), word == redact.Mask, listed(r.verbs, word), r.takes == aCommand && strings.Contains(word, "="),
			program == "cmd" && strings.HasPrefix(word, "/"):
		case r.takes != anImage && strings.Contains(word, "@") && !strings.Contains(word, "node_modules"):
			return cmp.Or(packageName(word), program)
		case r.takes == aCommand:
			return cmp.Or(name(rest, dir), program)
		case r.takes == aScript:
			return cmp.Or(fileName(word, dir), program)
		case runnerFor(word).takes != nothing && r.takes == aPackage:
			return name(rest, dir) // as in npx tsx server.ts
		default:
			return cmp.Or(packageName(word), program)
		}
	}
	if r.verbs != "" && len(words) > 1 {
		return cmp.Or(fileName(".", dir), program) // as in npm start
	}
	return program
}

// lastCommand returns the words of the last command in a shell's script, roughly.
func lastCommand(script []string) []string {
	if len(script) == 0 {
		return nil
	}
	if !strings.Contains(script[0], " ") {
		return script
	}
	text := strings.NewReplacer("&&", ";", "\n", ";", `"`, "", "'", "").Replace(script[0])
	text = strings.TrimRight(text, "; ")
	text, _, _ = strings.Cut(text[strings.LastIndexByte(text, ';')+1:], "|")
	words := strings.Fields(text)
	if len(words) == 0 || listed("done fi esac wait exit : }", words[0]) {
		return nil
	}
	return append([]string{"env"}, words...)
}

func slashes(file string) string { return strings.ReplaceAll(file, `\`, "/") }

func programName(file string) string {
	base := path.Base(slashes(file))
	if ext := path.Ext(base); listed(".exe .cmd .bat .js .mjs .cjs .ts .mts .py .rb .php .sh .ps1 .jar .dll .go", strings.ToLower(ext)) {
		return strings.TrimSuffix(base, ext)
	}
	return base
}

// fileName names a program by its file, or by its folder if the file could be anyone's.
func fileName(file, dir string) string {
	const anyones = ". .. / index main __main__ server app cli run start stdio mcp dist build out lib src bin cmd target release debug scripts .venv"
	file = slashes(file)
	if !path.IsAbs(file) && !strings.Contains(file, ":") {
		file = path.Join(slashes(dir), file)
	}
	for at := file; at != path.Dir(at); at = path.Dir(at) {
		if name := programName(at); !listed(anyones, name) {
			return name
		}
	}
	return strings.Trim(programName(file), "./")
}

func moduleName(module string) string {
	return strings.TrimSuffix(strings.TrimSuffix(module, ".server"), ".main")
}

// packageName drops the registry, scope and version of a package or an image.
func packageName(ref string) string {
	ref, _, _ = strings.Cut(ref, redact.Mask)
	parts := strings.Split(strings.TrimRight(slashes(ref), "/-_"), "/")
	last := strings.TrimPrefix(parts[len(parts)-1], "npm:")
	if end := strings.IndexAny(last, "@:=<>[#?"); end >= 0 {
		last = last[:end]
	}
	last = strings.TrimSuffix(last, ".git")
	if len(parts) > 1 && listed("mcp server mcp-server cli", last) {
		// Many are called that, and only their owner tells them apart.
		owner := parts[len(parts)-2]
		return owner[strings.LastIndexAny(owner, "@:")+1:] + "-" + last
	}
	return last
}

// operand is what a runner's first plain argument is.
type operand uint8

const (
	nothing operand = iota // the program is no runner
	aPackage
	anImage
	aScript
	aCommand
)

// runner is a program that only starts another. Its lists are separated by spaces.
type runner struct {
	takes  operand
	verbs  string // subcommands before the operand
	valued string // flags whose value is the next word
	inline string // flags that give code in place of a file
	shell  bool   // -c gives a command line
}

func runnerFor(program string) runner {
	const (
		npmFlags = "-p --package --registry --cache --userconfig -w --workspace --loglevel --node-options"
		uvFlags  = "--from --with --with-editable --with-requirements -p --python --index --index-url --default-index " +
			"--extra-index-url --env-file --extra --group --spec --package --refresh-package --reinstall-package --upgrade-package"
	)
	switch strings.TrimRight(strings.ToLower(program), "0123456789.") {
	case "npx", "pnpx", "bunx":
		return runner{takes: aPackage, valued: npmFlags}
	case "npm", "pnpm", "yarn":
		return runner{takes: aPackage, verbs: "exec x dlx run start", valued: npmFlags}
	case "uvx", "pipx":
		return runner{takes: aPackage, verbs: "run", valued: uvFlags}
	case "uv", "poetry", "fastmcp", "mcp":
		return runner{takes: aCommand, verbs: "run tool", valued: uvFlags}
	case "docker", "podman":
		return runner{takes: anImage, verbs: "container compose run exec"}
	case "node", "nodejs", "tsx", "ts-node", "bun", "deno":
		return runner{takes: aScript, verbs: "run x", valued: "-r --require --import --loader --env-file --config", inline: "-e --eval -p"}
	case "python", "pythonw", "py", "ruby", "perl", "php":
		return runner{takes: aScript, valued: "-W -X", inline: "-c -e -r"}
	case "java", "dotnet", "go":
		return runner{takes: aScript, verbs: "run", valued: "-cp -classpath"}
	case "sh", "bash", "zsh", "dash", "cmd":
		return runner{takes: aScript, shell: true}
	case "env", "exec", "nice", "nohup", "sudo", "wsl":
		return runner{takes: aCommand, valued: "-u -n -d -C"}
	}
	return runner{}
}

// takesValue reports whether the word after this one belongs to it.
func (r runner) takesValue(word string) bool {
	if r.takes != anImage {
		return listed(r.valued, word)
	}
	// Nearly all of a container engine's flags take one.
	return strings.HasPrefix(word, "-") && !strings.Contains(word, "=") && strings.Trim(word, "-itdqPT") != "" &&
		(len(word) == 2 || word[1] == '-') &&
		!listed("--rm --init --interactive --tty --detach --privileged --read-only --quiet --no-healthcheck --replace", word)
}

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }
