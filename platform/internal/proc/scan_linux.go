package proc

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/platform/internal/tree"
)

const (
	// A scan serves as a glance for glanceShare times as long as it took, within these
	// bounds, so that sampling takes a fixed share of the time however full the table.
	glanceShare          = 20
	minWindow, maxWindow = 200 * time.Millisecond, 1500 * time.Millisecond
	// maxProbes is how many pids are tried one by one, in one window, before a scan
	// is the cheaper way.
	maxProbes = 256
	// bornRounds ends a scan on a machine that never stops forking.
	bornRounds = 4
)

func (t *linux) Scan() (*tree.Census, error) { return t.scanner.Scan() }

func (t *linux) readAll() (*tree.Census, error) {
	newest := t.Newest()
	pids, err := numbersIn("/proc")
	if err != nil {
		return nil, err
	}
	all, err := readStats(pids)
	if err != nil {
		return nil, err
	}
	born, err := bornSince(newest, t.Newest, readStats)
	if err != nil {
		return nil, err
	}
	return tree.NewCensus(newest, append(all, born...)), nil
}

// bornSince reads what was born during a scan, which may be the child of something that
// was gone by its turn. The same can happen to this reading, so it goes on until nothing
// more is born. Each round takes the last pid again: it is handed out before it shows.
func bornSince(last int, newest func() int, read func([]int) ([]tree.Info, error)) (all []tree.Info, err error) {
	for range bornRounds {
		now := newest()
		born, err := read(between(max(last-1, now-maxProbes), now))
		all = append(all, born...)
		if err != nil || now == last {
			return all, err
		}
		last = now
	}
	return all, nil
}

func numbersIn(path string) ([]int, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	return numbers(names), err
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}

func between(after, upTo int) (pids []int) {
	for pid := upTo; pid > after; pid-- {
		pids = append(pids, pid)
	}
	return pids
}

// readStats passes over processes that are gone or hidden from this user.
func readStats(pids []int) ([]tree.Info, error) {
	all := make([]tree.Info, 0, len(pids))
	for _, pid := range pids {
		if p, err := readStat(pid); err == nil {
			all = append(all, p)
		} else if !errors.Is(err, tree.ErrGone) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return all, nil
}

// Glance costs the same however many other processes run, unless they fork a lot on
// a kernel that does not list children.
func (t *linux) Glance(roots []int, rooted bool, after int) (*tree.Census, error) {
	newest := t.Newest()
	if newest != 0 && newest == after {
		return tree.NewCensus(newest, nil), nil
	}
	if rooted && listsChildren() {
		all, err := readStats(descendants("/proc", roots))
		return tree.NewCensus(newest, all), err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.until) {
		t.recent, t.probes, t.until = nil, 0, time.Now().Add(minWindow)
	}
	if t.recent != nil {
		return t.recent, nil
	}
	t.probes += max(0, newest-after)
	if newest > after && t.probes <= maxProbes {
		all, err := readStats(between(after, newest))
		return tree.NewCensus(newest, all), err
	}
	began := time.Now()
	census, err := t.Scan()
	t.recent, t.until = census, time.Now().Add(min(max(minWindow, glanceShare*time.Since(began)), maxWindow))
	return census, err
}

// listsChildren reports whether the kernel was built with CONFIG_PROC_CHILDREN.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// descendants walks down from roots.
func descendants(procDir string, roots []int) (found []int) {
	seen := map[int]bool{}
	for queue := roots; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		found = append(found, queue[0])
		children, _ := childrenOf(procDir, queue[0]) // the next glance may do better
		queue = append(queue, children...)
	}
	return found
}

// childrenOf asks each thread for the children that it started. What is gone or hidden has none.
func childrenOf(procDir string, pid int) (children []int, failure error) {
	note := func(err error) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ESRCH) {
			failure = err
		}
	}
	tasks := procDir + "/" + strconv.Itoa(pid) + "/task/"
	threads, err := numbersIn(tasks)
	note(err)
	for _, thread := range threads {
		list, err := os.ReadFile(tasks + strconv.Itoa(thread) + "/children")
		note(err)
		children = append(children, numbers(strings.Fields(string(list)))...)
	}
	return children, failure
}
