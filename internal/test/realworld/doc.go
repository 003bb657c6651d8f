// Package realworld tests mcplc against the real TypeScript SDK and the real
// everything server. Run `npm ci` in this folder first; without it the tests
// skip, or fail if MCPLC_REQUIRE_NODE is 1. They use no network.
package realworld
