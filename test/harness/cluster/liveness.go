package cluster

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// Alive asks the controller's liveness probe, with the chart's timeout.
func (m *Manager) Alive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.probeAddress+"/healthz", http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("/healthz says " + response.Status)
	}
	return nil
}
