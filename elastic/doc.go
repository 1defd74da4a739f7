// Package elastic is the contract between a task master and whatever supplies
// its workers. It knows nothing of SSH.
//
// A [Factory] turns a [Request] for resources into a running [Node], lists the
// nodes, and shuts them down. Package sshpool has a Factory for a lab's own
// machines; package elastictest has a fake one, and the suite that real ones pass.
// [Compose] overflows from one Factory to the next.
//
// A [Scaler] drives a Factory so that its nodes follow a task master's [Queue].
// On a node, [Self] tells the worker where it is and whom to call.
package elastic
