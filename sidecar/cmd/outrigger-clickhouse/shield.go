package main

import (
	"fmt"
	"io"
	"net"
)

// shield forwards the connections of a listener to a port, and ends each in good order however the
// client has gone. The library aborts on the reset that a client leaves behind when it is killed, or
// hangs up before a reply.
func shield(listener net.Listener, port int) {
	for {
		client, err := listener.Accept()
		if err != nil {
			fail(err)
		}
		go func() {
			defer client.Close()
			server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				return
			}
			defer server.Close()
			requestsEnded := make(chan struct{})
			go func() {
				defer close(requestsEnded)
				_, _ = io.Copy(server, client)
				_ = server.(*net.TCPConn).CloseWrite()
				// A refused request may still be coming, and unread bytes would reset the reply away.
				_, _ = io.Copy(io.Discard, client)
			}()
			_, _ = io.Copy(client, server)
			_ = client.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, server)
			<-requestsEnded
		}()
	}
}
