package fleet

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pool/pool/elastic"
	"github.com/pool/pool/sshpool/internal/agent/admit"
	"github.com/pool/pool/sshpool/internal/agent/record"
	"github.com/pool/pool/sshpool/internal/agent/wire"
	"github.com/pool/pool/sshpool/internal/placement"
)

// viewOf is a name of the machine with that ledger, which shows the claims.
func viewOf(name, ledger string, err error, claims ...record.Node) View {
	host := newHost(nil, HostOptions{Entry: placement.Entry{Site: wire.Site{Name: name}}})
	return View{Host: host, Err: err, Snapshot: &wire.Snapshot{Ledger: ledger, Host: admit.Host{Claims: claims}}}
}

func TestANodeThatSeveralNamesShowIsListedOnceUnderTheBestOfThem(t *testing.T) {
	claim := record.Node{Mine: true, Claim: record.Claim{Token: "t", Host: "own", Phase: record.Held}}
	foreign := claim
	foreign.Mine = false
	silent := errors.New("no answer")
	for want, survey := range map[string]Survey{
		"own":     {viewOf("alias", "m", nil, claim), viewOf("own", "m", nil, claim)},
		"answers": {viewOf("own", "m", silent, claim), viewOf("answers", "m", nil, claim)},
		"account": {viewOf("own", "m", nil, foreign), viewOf("account", "m", nil, claim)},
	} {
		nodes := survey.Nodes()
		require.Len(t, nodes, 1, want)
		assert.Equal(t, want, nodes[0].Host.Name())
	}
}

func TestANameThatAnswersStandsForItsMachine(t *testing.T) {
	survey := Survey{viewOf("a", "m", errors.New("no answer")), viewOf("b", "m", nil), viewOf("c", "other", nil)}
	survey.findAliases()
	assert.Same(t, survey[1].Host, survey[0].SameAs)
	assert.Nil(t, survey[1].SameAs)
	assert.Nil(t, survey[2].SameAs)
	partial, ok := errors.AsType[*elastic.PartialError](survey.Partial())
	require.True(t, ok)
	assert.Equal(t, []string{"a"}, partial.Hosts)
}

func TestAReservationIsAClaimOfItsGroupButNoNode(t *testing.T) {
	reserved := record.Node{Mine: true, Claim: record.Claim{Token: "t", Owner: "ann", Worker: "w", Phase: record.Reserved}}
	survey := Survey{viewOf("a", "m", nil, reserved)}
	assert.Empty(t, survey.Nodes())
	assert.Len(t, survey.ClaimsOf("ann", "w"), 1)
	assert.Empty(t, survey.ClaimsOf("bob", "w"))
}
