// Package upstream holds only tests. They check the pure packages, which may not import Kubernetes itself,
// against its real defaults and validation.
package upstream
