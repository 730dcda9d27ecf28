// Package report shows a run to people, while it runs and when it ends, and exports it for other
// programs. Steps' names and output are always escaped, so they cannot control a terminal or a CI
// system, or break XML. Only a bounded part of a log is held in memory.
package report

import (
	"cmp"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tq/tq/executor/journal"
)

// Options says where and how a run is drawn.
type Options struct {
	Out       io.Writer
	Root      string
	Verbose   bool                // stream the logs, and give every step a line
	Getenv    func(string) string // nil is an empty environment
	Heartbeat time.Duration       // how often to list the running steps when not on a terminal; 0 is a minute
}

func (o Options) getenv(name string) string {
	if o.Getenv == nil {
		return ""
	}
	return o.Getenv(name)
}

// frameInterval is how often live progress is drawn, and logs are read.
const frameInterval = 100 * time.Millisecond

// A Display draws the events of one run, or of several in turn. It is safe for concurrent use. It
// ignores write errors, which should not fail the run.
type Display struct {
	options Options
	stop    func()

	mu       sync.Mutex
	out      printer
	screen   *screen     // nil where there is no live progress
	grouper  *logGrouper // nil where logs are not folded
	progress progress
	warned   map[string]bool
}

// New returns a Display, which must be closed.
func New(o Options) *Display {
	o.Heartbeat = cmp.Or(o.Heartbeat, time.Minute)
	d := &Display{options: o, out: printerFor(o.Out, o.getenv), warned: map[string]bool{}}
	// Some CI systems give a job a terminal, but would keep every frame of the progress in their log.
	if fd, ok := terminal(o.Out, o.getenv); ok && !d.out.inCI {
		d.screen = &screen{fd: fd}
	}
	if !o.Verbose {
		d.grouper = newLogGrouper(o.getenv)
	}
	quit := make(chan struct{})
	var ticker sync.WaitGroup
	ticker.Go(func() { d.tick(quit) })
	d.stop = sync.OnceFunc(func() { close(quit); ticker.Wait() })
	return d
}

// Close writes what is pending, and takes the live progress off the terminal.
func (d *Display) Close() {
	d.stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endRun()
	d.flush()
}

func (d *Display) tick(quit <-chan struct{}) {
	var frames, beats <-chan time.Time
	if d.screen != nil || d.options.Verbose {
		frames = time.Tick(frameInterval)
	}
	if d.screen == nil {
		beats = time.Tick(d.options.Heartbeat)
	}
	for {
		select {
		case <-quit:
			return
		case <-frames:
			d.mu.Lock()
			for _, step := range d.progress.running {
				if step.log != nil {
					step.log.read(16*chunkBytes, d.echo(step.name))
				}
			}
		case <-beats:
			d.mu.Lock()
			d.progress.heartbeat(&d.out)
		}
		d.flush()
		d.mu.Unlock()
	}
}

// Handle draws one event.
func (d *Display) Handle(event journal.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	urgent := true
	switch e := event.(type) {
	case journal.RunStarted:
		d.progress = progress{run: &journal.Run{ID: e.Run.ID, Selected: e.Run.Selected}, started: time.Now()}
		d.out.heading(e.Run)
	case journal.Waiting:
		d.out.paragraph("waiting:", e.Reason)
	case journal.Warning:
		d.warn(e.Text)
	case journal.StepStarted:
		d.stepStarted(e)
		urgent = false
	case journal.StepDone:
		d.stepDone(e.Step)
		urgent = false
	case journal.Transfer:
		d.progress.transfer = e
		urgent = false
	case journal.RunDone:
		d.runDone(e.Run)
	}
	// On a terminal, the steps' lines wait for the next frame.
	if urgent || d.screen == nil {
		d.flush()
	}
}

func (d *Display) flush() {
	text := d.out.buf.Bytes()
	if d.screen != nil {
		text = d.screen.redraw(text, &d.progress)
	}
	if len(text) > 0 {
		_, _ = d.options.Out.Write(text)
	}
	d.out.buf.Reset()
}

func (d *Display) warn(text string) {
	if !d.warned[text] {
		d.warned[text] = true
		d.out.warning(text)
	}
}

// echo returns a function that prints one line of a step's log.
func (d *Display) echo(name string) func(line string) {
	return func(line string) {
		d.out.linef("%s %s", d.out.paint(cyan, "["+Label(name)+"]"), cleanLine(line, d.out.colour))
		if d.out.buf.Len() > chunkBytes {
			d.flush()
		}
	}
}

// drain prints the rest of what a step has written.
func (d *Display) drain(step *runningStep) {
	step.log.read(math.MaxInt64, d.echo(step.name))
	step.log.flush(d.echo(step.name))
}

func (d *Display) stepStarted(e journal.StepStarted) {
	step := d.progress.find(e.Name)
	if step == nil {
		step = &runningStep{name: e.Name}
		d.progress.running = append(d.progress.running, step)
	}
	step.since, step.attempt = time.Now(), e.Attempt
	if !d.options.Verbose {
		return
	}
	if step.log != nil {
		d.drain(step)
	}
	if step.log == nil || step.log.path != e.Log {
		step.log = &logFollower{path: e.Log}
	}
	d.out.linef("start %s%s", Label(e.Name), parenthesize(joinNonEmpty("; ", step.retry(), e.Cause)))
}

func (d *Display) stepDone(step *journal.Step) {
	log := ""
	if d.progress.run != nil {
		log = logFile(d.progress.run, step, d.options.Root)
	}
	running := d.progress.find(step.Name)
	d.progress.finish(step)
	switch {
	case d.options.Verbose && running != nil:
		d.drain(running)
	case d.options.Verbose:
		d.drain(&runningStep{name: step.Name, log: &logFollower{path: log}})
	case !Ran(step) && (step.Status == journal.NotRun || len(step.Notes) == 0):
		return
	}
	took := ""
	if Ran(step) {
		took = Duration(Took(step))
	}
	line := d.out.status(step.Status) + " " + Label(step.Name) + parenthesize(joinNonEmpty("; ", Verdict(step), took, step.Cause))
	if d.grouper == nil || !d.grouper.print(&d.out, line, log, failedOrFlaky(step)) {
		d.out.linef("%s", line)
	}
}

// endRun prints the remaining logs of steps that never sent StepDone, and resets the progress.
func (d *Display) endRun() {
	for _, step := range d.progress.running {
		if step.log != nil {
			d.drain(step)
		}
	}
	d.progress = progress{}
}

func (d *Display) runDone(run *journal.Run) {
	d.endRun()
	if d.grouper != nil {
		d.grouper.end(&d.out)
	}
	if providerOf(d.options.getenv) == github {
		annotate(&d.out, run, d.options)
		if err := writeJobSummary(run, d.options); err != nil {
			d.warn("the job summary was not written: " + err.Error())
		}
	}
	unprinted := slices.DeleteFunc(slices.Clone(run.Warnings), func(text string) bool { return d.warned[text] })
	closingReport{&d.out, run, d.options.Root, pathToRoot(d.options.Root)}.print(unprinted)
	clear(d.warned)
}
