package naming

import (
	"slices"
	"strings"
)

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
