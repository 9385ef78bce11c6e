package etcdops

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

type systemd struct{ *instance }

// unit returns the name of one of the instance's units. No instance's name has a dot, so none can take another's.
func (s systemd) unit(suffix string) string { return "keelson-etcd-" + s.Name + "." + suffix }

const (
	unitHeader = "# Written by \"keelson etcd\", which replaces it. Put changes into a drop-in.\n"

	// The type is not notify, with which a start would hang until there is a quorum.
	etcdUnit = unitHeader + `[Unit]
Description=etcd (%s)
Wants=network-online.target%s
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=%s
Restart=always
RestartSec=5
LimitNOFILE=65536
OOMScoreAdjust=-999
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
`
	jobUnit = unitHeader + `[Unit]
Description=etcd (%s): %s

[Service]
Type=oneshot
ExecStart=%s
`
	timerUnit = unitHeader + `[Unit]
Description=etcd (%s): timer for %s
PartOf=%s

[Timer]
OnActiveSec=%d
OnUnitActiveSec=%d
`
)

// execLine writes a command so that systemd expands nothing in it.
func execLine(command []string) (string, error) {
	if strings.ContainsAny(command[0], `"'\`) {
		return "", fmt.Errorf("systemd runs no program with a quote or a backslash in its path, as %q has; move it", command[0])
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`, `$`, `$$`)
	// Variables are not expanded in the program's own path.
	line := `"` + strings.ReplaceAll(command[0], "%", "%%") + `"`
	for _, arg := range command[1:] {
		line += " \\\n  \"" + escape.Replace(arg) + `"`
	}
	return line, unless(isText(strings.Join(command, "")), "a unit can hold no path with a control character")
}

// units returns the text of each unit that the instance needs.
func (s systemd) units() (map[string]string, error) {
	units, timers := map[string]string{}, ""
	for _, j := range s.jobs() {
		if j.every == 0 {
			continue
		}
		line, err := execLine(s.ownCommand(j.args...))
		if err != nil {
			return nil, err
		}
		timers += " " + s.unit(j.name+".timer")
		units[s.unit(j.name+".service")] = fmt.Sprintf(jobUnit, s.Name, j.name, line)
		units[s.unit(j.name+".timer")] = fmt.Sprintf(timerUnit, s.Name, j.name, s.unit("service"),
			int(j.firstRun().Seconds()), int(j.every.Seconds()))
	}
	command, err := s.command()
	if err != nil {
		return nil, err
	}
	line, err := execLine(command)
	units[s.unit("service")] = fmt.Sprintf(etcdUnit, s.Name, timers, line)
	return units, err
}

func (s systemd) installed() bool { return exists(filepath.Join(s.unitDir(), s.unit("service"))) }

// control does nothing where no systemd reads the units.
func (s systemd) control(ctx context.Context, args ...string) error {
	if s.Systemctl == "" {
		return nil
	}
	_, err := output(exec.CommandContext(ctx, s.Systemctl, args...))
	return err
}

// replace makes the instance's units the given ones.
func (s systemd) replace(ctx context.Context, units map[string]string) error {
	names := []string{s.unit("service")}
	for _, j := range s.jobs() {
		names = append(names, s.unit(j.name+".timer"), s.unit(j.name+".service"))
	}
	for _, name := range names {
		var err error
		if path := filepath.Join(s.unitDir(), name); units[name] != "" {
			err = writePublic(path, []byte(units[name]))
		} else if exists(path) {
			if err = s.control(ctx, "stop", name); err == nil {
				err = os.Remove(path)
			}
		}
		if err != nil {
			return err
		}
	}
	return s.control(ctx, "daemon-reload")
}

func (s systemd) install(ctx context.Context) error {
	units, err := s.units()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.unitDir(), 0o755); err != nil {
		return err
	}
	return s.replace(ctx, units)
}

func (s systemd) start(ctx context.Context) error {
	if s.Systemctl == "" {
		return fmt.Errorf("no systemd reads the units in %s; use --service supervised, or skip the phases that need etcd to run", s.unitDir())
	}
	return s.control(ctx, "enable", "--now", s.unit("service"))
}

func (s systemd) stop(ctx context.Context) error {
	if !s.installed() {
		return nil
	}
	return s.control(ctx, "stop", s.unit("service"))
}

func (s systemd) uninstall(ctx context.Context) error {
	if s.installed() {
		if err := s.control(ctx, "disable", s.unit("service")); err != nil {
			return err
		}
	}
	return s.replace(ctx, nil)
}

func (s systemd) running(ctx context.Context) bool {
	return s.Systemctl != "" && s.control(ctx, "is-active", "--quiet", s.unit("service")) == nil
}

func (s systemd) log(ctx context.Context) string {
	// The status of a unit that has failed is an error, and has the lines all the same.
	out, _ := exec.CommandContext(ctx, s.Systemctl, "status", "--no-pager", "--full", s.unit("service")).Output()
	return string(out)
}
