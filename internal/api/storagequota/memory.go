package storagequota

import (
	"io/fs"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// assumedMemory is for a system that does not tell.
const assumedMemory = 8 << 30

// memoryOf returns what this process may use: the least of the machine's memory, the limits of its control group and
// of those above that, and the runtime's own limit.
func memoryOf(root fs.FS) int64 {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // A file that is missing limits nothing.
		return string(text)
	}
	least := int64(assumedMemory)
	if _, rest, found := strings.Cut(read("proc/meminfo"), "MemTotal:"); found {
		if kilobytes, ok := firstNumber(rest); ok {
			least = kilobytes << 10
		}
	}
	files := []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		if group, unified := strings.CutPrefix(strings.TrimSpace(line), "0::/"); unified {
			for group = path.Clean("/" + group); group != "/"; group = path.Dir(group) {
				files = append(files, "sys/fs/cgroup"+group+"/memory.max")
			}
		}
	}
	for _, name := range files {
		if bytes, ok := firstNumber(read(name)); ok {
			least = min(least, bytes)
		}
	}
	return min(least, debug.SetMemoryLimit(-1))
}

func firstNumber(text string) (int64, bool) {
	for word := range strings.FieldsSeq(text) {
		number, err := strconv.ParseInt(word, 10, 64)
		return number, err == nil && number > 0
	}
	return 0, false
}
