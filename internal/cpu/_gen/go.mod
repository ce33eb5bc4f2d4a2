module github.com/kiln/kiln/internal/cpu/_gen

go 1.26.8

require github.com/mmcloughlin/avo v0.6.0

require (
	github.com/kiln/kiln v0.0.0
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.54.0 // indirect
)

replace github.com/kiln/kiln => ../../..
