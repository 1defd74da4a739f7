// Package elastic is the contract between a task master and whatever supplies
// its workers. It knows nothing of SSH.
//
// A [Factory] turns a [Request] for resources into a running [Node], lists the
// nodes, and shuts them down. Package sshpool has a Factory for a lab's own
// machines; package elastictest has a fake one, and the suite that real ones pass.
package elastic
