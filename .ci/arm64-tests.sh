# What the guest of arm64.sh runs, with the functions of arm64-init.sh.
# All of the scripts would take too long there, so a few stand for each part of the sandbox.

run actions/internal/files
run executor/internal/sandbox/isolate
run executor/internal/sandbox/observe
run executor/internal/sandbox/process
# TestAsPlainUser runs eight tests at once, which is too many here. The next lines stand in for it.
run executor/internal/sandbox -test.skip '^TestAsPlainUser$'

user=65534
run_named executor/internal/sandbox TestCalls/traceAll=true TestIdentity TestNetworkGuard TestWhatEscapesTheObserver
run_named cmd/tq TestScripts/run/first_run

user=0
run_named cmd/tq \
	TestKeysStayAsReleased \
	TestStepsAreObservedUnderAnotherListener \
	TestScripts/cli/doctor \
	TestScripts/keys/static_grandchild \
	TestScripts/keys/overwritten_path \
	TestScripts/outputs/strays_and_failures_stay_out \
	TestScripts/outputs/tree_comes_back/isolated \
	TestScripts/outputs/undeclared_in_place \
	TestScripts/run/timeout \
	TestScripts/sandbox/refused_address_is_hinted \
	TestScripts/sandbox/unobservable_strace \
	TestScripts/sandbox/without_user_namespaces
