// Package server holds the commands that embed Kubernetes. They stand apart
// from package cli so that it and its tests link without k8s.io/kubernetes.
package server
