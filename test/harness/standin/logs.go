package standin

import (
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
)

// AnnotationHangLogs on a pod makes requests for its logs go unanswered.
const AnnotationHangLogs = "fixtures.invalid/hang-logs"

// serveLogs answers the API server's requests for a container's log, on loopback. Every run of a container
// writes to the same file, so the previous run's log is in it too.
func (k *Kubelet) serveLogs() *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		object, _, _ := k.pods.GetByKey(r.PathValue("namespace") + "/" + r.PathValue("pod"))
		pod, found := object.(*corev1.Pod)
		if !found {
			http.NotFound(w, r)
			return
		}
		if pod.Annotations[AnnotationHangLogs] != "" {
			<-r.Context().Done()
			return
		}
		http.ServeFile(w, r, newSandbox(k, pod).logPath(r.PathValue("container")))
	})
	return httptest.NewTLSServer(mux)
}
