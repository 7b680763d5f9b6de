package cluster

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"
)

// ForwardTo returns a handler that passes requests to one of the cluster's API servers, with their own credentials.
func (c *Cluster) ForwardTo(host string) (http.Handler, error) {
	server, urlErr := url.Parse(host)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}, errors.Join(urlErr, err)
}
