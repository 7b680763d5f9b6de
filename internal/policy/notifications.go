package policy

// Notifications says where the destinations of notifications are listed, and what those may say.
type Notifications struct {
	// SecretName is a Secret of the guardian's own namespace. With none, nothing is sent.
	SecretName  string `json:"secretName"`
	ClusterName string `json:"clusterName"`
	IncludeLogs bool   `json:"includeLogs"`
}
