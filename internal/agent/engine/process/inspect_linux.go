package process

import (
	"encoding/binary"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/agent/host"
)

// pids returns the processes in a /proc.
func pids(processes *os.Root) (names []string) {
	entries, _ := fs.ReadDir(processes.FS(), ".")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// usage adds up a run's processes, also those that have ended. Of the supervisor it counts only what that has reaped.
func usage(processes *os.Root) (figures host.Figures) {
	// Places in /proc/PID/stat after the program's name.
	const ownTime, reapedTime, resident, tick = 11, 13, 21, 10 * time.Millisecond
	for _, pid := range pids(processes) {
		text, _ := processes.ReadFile(pid + "/stat")
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		if len(fields) <= resident {
			continue
		}
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(fields[i], 10, 64)
			return n
		}
		figures.CPUTime += time.Duration(number(reapedTime)+number(reapedTime+1)) * tick
		if pid != "1" {
			figures.CPUTime += time.Duration(number(ownTime)+number(ownTime+1)) * tick
			figures.Memory += number(resident) * int64(os.Getpagesize())
		}
	}
	return figures
}

// listening returns the address at which one of a run's processes accepts connections on a port, or nothing.
func listening(processes *os.Root, port int32) string {
	// Places in a line of /proc/net/tcp.
	const local, state, inode, listen = 1, 3, 9, "0A"
	held := map[string]bool{}
	for _, pid := range pids(processes) {
		descriptors, _ := fs.ReadDir(processes.FS(), pid+"/fd")
		for _, fd := range descriptors {
			target, _ := processes.Readlink(pid + "/fd/" + fd.Name())
			held[target] = true
		}
	}
	for _, table := range []string{"1/net/tcp", "1/net/tcp6"} {
		text, _ := processes.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != listen || !held["socket:["+fields[inode]+"]"] {
				continue
			}
			if address := parseSocket(fields[local]); address.IsValid() && int32(address.Port()) == port {
				return address.String()
			}
		}
	}
	return ""
}

// parseSocket reads an address as the kernel prints it: words of 32 bits in hexadecimal, a colon, and the port. For
// all addresses it gives loopback.
func parseSocket(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	port, _ := strconv.ParseUint(portText, 16, 16)
	var raw []byte
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	if address = address.Unmap(); address == netip.IPv4Unspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if address == netip.IPv6Unspecified() {
		address = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(address, uint16(port))
}
