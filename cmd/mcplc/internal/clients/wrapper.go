package clients

import (
	"slices"
	"strings"
)

// wrapperOf returns the words up to the server's own command. mcplc is known by its
// name, or under any name by its --or-exec. A line written by hand without "--" is
// wrapped, but has no wrapper that could be told from the rest.
func wrapperOf(words []string) (wrapper []string, wrapped bool) {
	run := slices.Index(words, "run")
	if run < 1 || run == len(words)-1 || !onlyFlags(words[1:run]) { // --dir may come first
		return nil, false
	}
	if end := slices.Index(words, "--"); end > run && end < len(words)-1 && onlyFlags(words[run+1:end]) {
		wrapper = words[:end+1]
	}
	if programName(words[0]) != "mcplc" && !slices.Contains(wrapper, "--or-exec") {
		return nil, false
	}
	return wrapper, true
}

// onlyFlags tells run's own "--" from a server's, as in "mcplc run npm exec -- server".
func onlyFlags(words []string) bool {
	return !slices.ContainsFunc(groupFlags(words), func(flag []string) bool { return !strings.HasPrefix(flag[0], "--") })
}

// programName and isFullPath understand the paths of every system, since files travel.
func programName(command string) string {
	return strings.TrimSuffix(strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:]), ".exe")
}

func isFullPath(path string) bool {
	return strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\\`) ||
		len(path) > 2 && (path[1:3] == `:\` || path[1:3] == ":/")
}
