// Package windowstest tests tq.exe as a user runs it, on Windows or under Wine. Its tests need no program but cmd.exe.
package windowstest
