package clients

// Report says what became of one file. It is one element of what wrap --json and unwrap --json print.
type Report struct {
	File     string         `json:"file"`
	Written  bool           `json:"written"`
	Backup   string         `json:"backup,omitempty"`
	Diff     string         `json:"diff,omitempty"`
	Error    string         `json:"error,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Servers  []ServerReport `json:"servers"`

	Change *Change `json:"-"`
}

// ServerReport says what became of one server.
type ServerReport struct {
	Name    string  `json:"name"`
	Project string  `json:"project,omitempty"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
}

// Report describes a change that is not yet saved. It leaves out the diff.
func (c *Change) Report() Report {
	report := Report{File: c.File.Path, Warnings: c.Warnings(), Change: c}
	for _, r := range c.Results {
		server := ServerReport{Name: r.Server.Name, Project: r.Server.Project, Outcome: r.Outcome}
		if r.Reason != nil {
			server.Reason = r.Reason.Error()
		}
		report.Servers = append(report.Servers, server)
	}
	return report
}

// Save writes the change, unless it is empty, and notes how that went.
func (r *Report) Save() error {
	if r.Change.Empty() {
		return nil
	}
	backup, err := r.Change.Save()
	r.Backup, r.Written = backup, err == nil
	if err != nil {
		r.Error = err.Error()
	}
	return err
}
