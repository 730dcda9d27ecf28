// Package actions answers one question: is this work done already?
//
// A step's base action holds what the WORKSPACE declares. Its full action adds
// the read set: what the step's processes touched, with what they found. A result
// is stored under the full action, and only if it passed and nothing in its key
// moved while it ran. A lookup values earlier read sets against today's tree, so a
// result is taken only where every value is the same.
//
// The package starts no step and writes nothing in the checkout outside .tq.
package actions
