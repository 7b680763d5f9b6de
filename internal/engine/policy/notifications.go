package policy

import "strings"

// Notifications says where the destinations of notifications are listed, and what those may say.
type Notifications struct {
	// SecretName is a Secret of the guardian's own namespace. With none, nothing is sent.
	SecretName  string `json:"secretName"`
	ClusterName string `json:"clusterName"`
	IncludeLogs bool   `json:"includeLogs"`
}

// LedgerName is the ConfigMap, beside the Secret, that records what has been sent. The chart creates it.
func (n Notifications) LedgerName() string {
	const longest = 200
	return strings.TrimRight(n.SecretName[:min(len(n.SecretName), longest)], ".-") + "-ledger"
}
