// App is the service that docs/tutorial.md puts behind the proxy. It has no limits of its own.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
)

func main() {
	address := flag.String("listen", "127.0.0.1:3000", "the address to listen on")
	flag.Parse()

	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})
	log.Printf("listening on %s", *address)
	log.Fatal(http.ListenAndServe(*address, hello))
}
