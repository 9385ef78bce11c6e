// Package audit writes down who asked for what, as lines of audit.k8s.io/v1 events. The standard policy file says
// which requests, and in how much detail. Whatever it says, no token and no value of a Secret is written.
package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/apis/audit/validation"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"

	"github.com/keelson-io/keelson/internal/configfile"
)

// Options say what to write, and where.
type Options struct {
	PolicyFile string
	// Path is the file to write, or "-" for standard output.
	Path string
	Rotation
}

// Log is safe for concurrent use. An event has been handed to the system when the call that made it returns.
type Log struct {
	policy audit.PolicyRuleEvaluator
	now    func() time.Time
	logger *slog.Logger

	mu sync.Mutex
	to io.WriteCloser
	// lost counts the events since the last one that could be written.
	lost int
}

// Open reads the policy, refuses a bad one, and opens the log.
func Open(options Options, now func() time.Time, logger *slog.Logger) (*Log, error) {
	if options.PolicyFile == "" || options.Path == "" {
		return nil, errors.New("auditing takes both a policy file and the path of a log; give both or neither")
	}
	if options.MaxBytes <= 0 || options.MaxBackups < 0 || options.MaxAge < 0 {
		return nil, errors.New("the audit log's size, number of backups and age must not be negative")
	}
	rules, err := readPolicy(options.PolicyFile)
	if err != nil {
		return nil, fmt.Errorf("read the audit policy: %w", err)
	}
	l := &Log{policy: policy.NewPolicyRuleEvaluator(rules), now: now, logger: logger, to: unclosed{os.Stdout}}
	if options.Path != "-" {
		if l.to, err = openRotating(options.Path, options.Rotation, now, logger); err != nil {
			return nil, fmt.Errorf("open the audit log: %w", err)
		}
	}
	return l, nil
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func readPolicy(path string) (*auditinternal.Policy, error) {
	text, err := configfile.Text(path)
	if err != nil {
		return nil, err
	}
	file, err := configfile.Parse(path, text)
	if err != nil {
		return nil, err
	}
	if err := file.Expect("Policy", auditv1.SchemeGroupVersion.String()); err != nil {
		return nil, err
	}
	var written auditv1.Policy
	if err := file.Decode(&written); err != nil {
		return nil, err
	}
	if len(written.Rules) == 0 {
		return nil, file.Errorf("rules", `there is no rule, so nothing would be written; start with "- level: Metadata"`)
	}
	var rules auditinternal.Policy
	if err := auditv1.Convert_v1_Policy_To_audit_Policy(&written, &rules, nil); err != nil {
		return nil, err
	}
	return &rules, file.Invalid(validation.ValidatePolicy(&rules))
}

// Close ends the log. Later events are lost.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.to.Close()
}

// write never fails a request: a full disk must not lock out the one who could mend it.
func (l *Log) write(event *auditv1.Event) {
	line, err := json.Marshal(event)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		_, err = l.to.Write(append(line, '\n'))
	}
	switch {
	case err != nil:
		if l.lost++; l.lost == 1 {
			l.logger.Error("cannot write the audit log; requests go on, and their events are lost", "error", err)
		}
	case l.lost > 0:
		l.logger.Warn("the audit log is being written again", "lostEvents", l.lost)
		l.lost = 0
	}
}
