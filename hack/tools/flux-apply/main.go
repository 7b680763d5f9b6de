// Command flux-apply applies a manifest again and again with Flux's own library, as its
// kustomize-controller does. It prints a line after each round, and exits if one is refused.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func main() {
	kubeconfig := flag.String("cluster", "", "kubeconfig of the cluster")
	manifest := flag.String("manifest", "", "file to apply; it is read again each round")
	interval := flag.Duration("interval", 2*time.Second, "time between two rounds")
	flag.Parse()
	log.Fatal(run(context.Background(), *kubeconfig, *manifest, *interval))
}

func run(ctx context.Context, kubeconfig, manifest string, interval time.Duration) error {
	loaded, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return err
	}
	config, err := clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
	if err != nil {
		return err
	}
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	manager := ssa.NewResourceManager(kube, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	for ticker := time.NewTicker(interval); ; <-ticker.C {
		if err := apply(ctx, manager, manifest); err != nil {
			return err
		}
	}
}

func apply(ctx context.Context, manager *ssa.ResourceManager, manifest string) error {
	data, err := os.ReadFile(manifest)
	if err != nil {
		return err
	}
	objects, err := utils.ReadObjects(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	changes, err := manager.ApplyAll(ctx, objects, ssa.DefaultApplyOptions())
	if err != nil {
		return err
	}
	fmt.Println(changes)
	return nil
}
