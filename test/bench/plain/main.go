// Command plain is the baseline for memory and start-up: client-go's informers as they come, on the
// kinds that the guardian reads.
package main

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollout-guardian/rollout-guardian/api/v1alpha1"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1
	all := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0)
	core, apps, admission := all.Core().V1(), all.Apps().V1(), all.Admissionregistration().V1()
	custom := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0)
	guards := custom.ForResource(v1alpha1.GroupVersion.WithResource("rolloutguards"))
	var synced []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{
		core.Pods().Informer(), core.Nodes().Informer(), core.Namespaces().Informer(), core.ConfigMaps().Informer(), core.Services().Informer(),
		core.PersistentVolumeClaims().Informer(), apps.StatefulSets().Informer(), apps.Deployments().Informer(), apps.ReplicaSets().Informer(),
		all.Policy().V1().PodDisruptionBudgets().Informer(), all.Coordination().V1().Leases().Informer(), guards.Informer(),
		admission.ValidatingWebhookConfigurations().Informer(), admission.MutatingWebhookConfigurations().Informer(),
	} {
		go informer.RunWithContext(context.Background())
		synced = append(synced, informer.HasSynced)
	}
	cache.WaitForCacheSync(nil, synced...)
	log.Print("synced")
	select {}
}
