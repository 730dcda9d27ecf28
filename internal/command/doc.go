// Package command finds and starts programs, and hides how systems differ in that.
//
// On Windows it finds a program by PATHEXT, quotes the arguments of a batch file, follows a script's
// #! line, and is itself the shell where PATH has no sh.
package command
