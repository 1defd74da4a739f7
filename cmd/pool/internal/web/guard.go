package web

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// guard refuses a request for a name that is not the server's. Any site can point its own name
// at this address (DNS rebinding), and a browser would then let it read the answers.
func guard(names []string, next http.Handler) http.Handler {
	policy := fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", hashSource(pageStyle), hashSource(pageScript))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if name := (&url.URL{Host: r.Host}).Hostname(); !isOurs(name, names) {
			http.Error(w, fmt.Sprintf("pool serve does not answer to the name %q; if it should, add it with --allow-host", name), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isOurs takes any address, as no DNS answer can change what an address means.
func isOurs(name string, names []string) bool {
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	same := func(ours string) bool {
		return strings.EqualFold(strings.TrimSuffix(ours, "."), strings.TrimSuffix(name, "."))
	}
	return same("localhost") || slices.ContainsFunc(names, same)
}

// hashSource admits one inline style or script to a content security policy.
func hashSource(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
