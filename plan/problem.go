package plan

// Problem is a refusal, a diagnosis or a failure. As an error it is permanent: nothing retries it.
type Problem struct {
	// Name is stable and in kebab-case, such as "version-not-found".
	Name string `json:"name"`
	// Where is a host, an object or a field of the cluster file.
	Where  string `json:"where,omitempty"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy,omitempty"`
	// Allow is the value of --allow that overrules a refusal, where one does: NAME or NAME=TARGET.
	Allow string `json:"allow,omitempty"`
}

func (p Problem) Error() string {
	if p.Where == "" {
		return p.Cause
	}
	return p.Where + ": " + p.Cause
}
