package httplimit_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir-go/weir/internal/bodyfield"
	"github.com/weir-go/weir/rules"
)

const (
	byUser     = `key: "form:user", limits: 9/h`
	unreadable = "form:" + rules.Unreadable
)

func TestABodyIsPassedOnWhole(t *testing.T) {
	padding := strings.Repeat("x", 2*bodyfield.MaxBytes)
	for name, c := range map[string]struct{ contentType, body, key string }{
		"a form":       {"application/x-www-form-urlencoded", "user=ann", "form:ann"},
		"the largest":  {"application/x-www-form-urlencoded", ("user=ann&" + padding)[:bodyfield.MaxBytes], "form:ann"},
		"one too many": {"application/x-www-form-urlencoded", ("user=ann&" + padding)[:bodyfield.MaxBytes+1], unreadable},
		"padded":       {"application/x-www-form-urlencoded", padding + "&user=ann", unreadable},
		"malformed":    {"application/json", `{"user": "ann"`, unreadable},
		"another type": {"application/json", "user=ann", unreadable},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, byUser, func(w http.ResponseWriter, r *http.Request) {
				got, err := io.ReadAll(r.Body)
				fmt.Fprint(w, string(got) == c.body, " ", err, " ", r.Trailer.Get("Sum"))
			})
			for length, want := range map[int64]string{int64(len(c.body)): "true <nil> ", -1: "true <nil> 7"} {
				r, _ := http.NewRequest(http.MethodPost, s.URL, strings.NewReader(c.body))
				r.Header = http.Header{"Content-Type": {c.contentType}, "Expect": {"100-continue"}}
				r.ContentLength = length
				if length < 0 {
					r.Trailer = http.Header{"Sum": {"7"}}
				}
				response, err := s.Client().Do(r)
				if err != nil {
					t.Fatal(err)
				}
				got, _ := io.ReadAll(response.Body)
				response.Body.Close()
				if string(got) != want {
					t.Errorf("with a length of %d, the handler saw %q", length, got)
				}
			}
			s.hasLeft(c.key, 7)
		})
	}
}

func TestPaddingFromManyAddressesSharesOneQuota(t *testing.T) {
	s := newSite(t, byUser, nothing)
	body := "user=ann&" + strings.Repeat("x", bodyfield.MaxBytes)
	allowed := 0
	for i := range 30 {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.RemoteAddr = fmt.Sprintf("192.0.2.%d:1", i)
		w := httptest.NewRecorder()
		s.limited.ServeHTTP(w, r)
		if w.Code == http.StatusOK {
			allowed++
		}
	}
	if allowed != 9 {
		t.Errorf("%d were allowed", allowed)
	}
}

func TestAReadErrorReachesTheHandler(t *testing.T) {
	broken := errors.New("broken")
	var got []byte
	var err error
	s := newSite(t, byUser, func(_ http.ResponseWriter, r *http.Request) { got, err = io.ReadAll(r.Body) })
	body := io.MultiReader(strings.NewReader("user=an"), iotest.ErrReader(broken))
	s.limited.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
	if string(got) != "user=an" || !errors.Is(err, broken) {
		t.Errorf("the handler got %q and %v", got, err)
	}
	s.hasLeft(unreadable, 8)
}

func TestAFormThatIsAlreadyParsedHasItsKey(t *testing.T) {
	s := newSite(t, byUser, nothing)
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("user=Ann"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	_ = r.ParseForm()
	s.limited.ServeHTTP(httptest.NewRecorder(), r)
	s.hasLeft("form:ann", 8)
}

func TestTheMemoryForBodiesIsBoundedAndSparesSmallOnes(t *testing.T) {
	large := ("user=bob&" + strings.Repeat("x", bodyfield.MaxBytes))[:bodyfield.MaxBytes]
	var s *site
	send := func(body string) {
		s.limited.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
	}
	running := 0
	s = newSite(t, `key: "form:user", limits: 1000/h`, func(http.ResponseWriter, *http.Request) {
		running++
		switch {
		case running < 130:
			send(large)
		case running == 130:
			send("user=ann")
		}
	})
	send(large)
	s.hasLeft(unreadable, 997) // the 128th reaches the cap before its end
	s.hasLeft("form:ann", 999)
	send(large)
	s.hasLeft("form:bob", 1000-128)
}

func TestAnEmptyReadDoesNotEndTheBody(t *testing.T) {
	s := newSite(t, byUser, func(w http.ResponseWriter, r *http.Request) {
		_, err := r.Body.Read(nil)
		fmt.Fprint(w, err, " ", r.FormValue("user"))
	})
	if got := s.answers("user=ann", 200); got != "<nil> ann" {
		t.Errorf("the handler saw %q", got)
	}
}
