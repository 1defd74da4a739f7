// Package elastictest has the means to test against package elastic.
//
// A [Lab] is imaginary hosts whose [Factory] runs no process, for testing a task master. It starts
// no goroutine and reads only the time package's clock, so it works under testing/synctest.
//
// [Run] is the conformance suite for a real Factory, and [RunQueue] the one for a task master's Queue.
package elastictest
