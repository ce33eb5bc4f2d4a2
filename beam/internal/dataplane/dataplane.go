// Package dataplane fits a worker's streams of elements to Beam's runners in Java, such as Flink's.
//
// They read no output of a bundle before it has ended. They queue 100 messages, and a worker that sends more
// waits for ever, since a bundle in the Go SDK ends only when its output has been sent. So output waits on the worker's disk.
//
// The SDK also reads 20 messages ahead for each bundle, and each may be a whole tile. So input waits until there is room.
package dataplane

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/kiln/kiln/internal/spool"
)

// Dial connects as the SDK would, with no encryption. It calls awaitRoom before it reads a message of elements.
// Runners never split an element between messages, so work that is under way does not need the next.
func Dial(endpoint string, awaitRoom func()) (*grpc.ClientConn, error) {
	intercept := func(ctx context.Context, d *grpc.StreamDesc, c *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		opened, err := open(ctx, d, c, method, options...)
		if err != nil {
			return nil, err
		}
		sent, _ := metadata.FromOutgoingContext(ctx)
		return &stream{ClientStream: opened, worker: fmt.Sprint(sent.Get("worker_id")), awaitRoom: awaitRoom}, nil
	}
	return grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<31-1)), grpc.WithStreamInterceptor(intercept))
}

// stream is any of a worker's. Output goes on one, and the end of a bundle on another.
type stream struct {
	grpc.ClientStream
	worker    string
	awaitRoom func()
	sending   sync.Mutex
}

func (s *stream) RecvMsg(message any) error {
	if _, ok := message.(*fnpb.Elements); ok {
		s.awaitRoom()
	}
	return s.ClientStream.RecvMsg(message)
}

type bundle struct{ worker, instruction string }

// held has the output of each bundle under way, by its stream.
var held = struct {
	sync.Mutex
	outputs map[bundle]map[*stream]*spool.Buffer
}{outputs: map[bundle]map[*stream]*spool.Buffer{}}

func (s *stream) SendMsg(message any) error {
	switch m := message.(type) {
	case *fnpb.Elements: // the SDK puts one run of data or timers in each
		if len(m.GetData()) > 0 {
			return s.hold(m.GetData()[0].GetInstructionId(), m)
		} else if len(m.GetTimers()) > 0 {
			return s.hold(m.GetTimers()[0].GetInstructionId(), m)
		}
	case *fnpb.InstructionResponse:
		defer release(bundle{s.worker, m.GetInstructionId()}, m.GetError() == "")
	}
	return s.send(message)
}

func (s *stream) send(message any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.ClientStream.SendMsg(message)
}

func (s *stream) hold(instruction string, m *fnpb.Elements) error {
	held.Lock()
	defer held.Unlock()
	b := bundle{s.worker, instruction}
	if held.outputs[b] == nil {
		held.outputs[b] = map[*stream]*spool.Buffer{}
	}
	if held.outputs[b][s] == nil {
		held.outputs[b][s] = new(spool.Buffer)
	}
	_, err := protodelim.MarshalTo(held.outputs[b][s], m)
	return err
}

func release(b bundle, succeeded bool) {
	held.Lock()
	defer held.Unlock()
	for s, output := range held.outputs[b] {
		go func() {
			defer output.Close()
			if succeeded {
				s.replay(output)
			}
		}()
	}
	delete(held.outputs, b)
}

func (s *stream) replay(output *spool.Buffer) {
	for r := bufio.NewReader(io.NewSectionReader(output, 0, output.Len())); ; {
		var m fnpb.Elements
		if err := (protodelim.UnmarshalOptions{MaxSize: -1}).UnmarshalFrom(r, &m); errors.Is(err, io.EOF) {
			return
		} else if err != nil { // the bundle is reported done, so only the worker's death makes the runner try again
			panic(fmt.Errorf("kiln: reading a bundle's output: %w", err))
		}
		if s.send(&m) != nil { // the runner sees a broken stream too
			return
		}
	}
}
