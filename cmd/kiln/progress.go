package main

import (
	"fmt"
	"os"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// progress returns a function that moves a bar on stderr, if that is a terminal,
// and one that takes the bar away.
func (e *environment) progress(name string) (update func(done, total int), finish func()) {
	if !e.hasTerminal() {
		return func(int, int) {}, func() {}
	}
	bars := mpb.New(mpb.WithOutput(e.stderr), mpb.WithWidth(40))
	bar := bars.AddBar(0, mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name+" "), decor.CountersNoUnit("%d/%d")), mpb.AppendDecorators(decor.AverageETA(decor.ET_STYLE_GO)))
	update = func(done, total int) {
		bar.SetTotal(int64(total), false)
		bar.SetCurrent(int64(done))
	}
	return update, func() {
		bar.Abort(true)
		bars.Wait()
	}
}

func (e *environment) hasTerminal() bool {
	f, isFile := e.stderr.(*os.File)
	if !isFile {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// log returns a function that prints a line on stderr, at most so often, where that shows no bar and --json is not set.
func (e *environment) log(every time.Duration) func(format string, args ...any) {
	last, wanted := time.Now(), !e.JSON && !e.hasTerminal()
	return func(format string, args ...any) {
		if wanted && time.Since(last) >= every {
			last = time.Now()
			fmt.Fprintf(e.stderr, format+"\n", args...)
		}
	}
}

// downloads shows a bar for each file in turn, until finish is called.
func (e *environment) downloads() (show func(file string, done, total int64), finish func()) {
	shown, update, end := "", func(int, int) {}, func() {}
	show = func(file string, done, total int64) {
		if file != shown {
			end()
			shown = file
			update, end = e.progress(oneLine(file) + ", in kB")
		}
		update(int(done/1000), int(total/1000))
	}
	return show, func() { end() }
}
