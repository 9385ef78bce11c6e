package launch

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// childrenOf lists the processes that a process has started. A process group would not do: each of
// PostgreSQL's processes has its own.
func childrenOf(parent int) (children []int) {
	list, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", parent, parent))
	if err != nil {
		list, _ = exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output() // It fails if there are none.
	}
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil {
			children = append(children, pid)
		}
	}
	return children
}
