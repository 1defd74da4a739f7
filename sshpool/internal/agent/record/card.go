package record

import (
	"slices"
	"strings"
	"unicode"
)

// Unread is a card's Memory, MemoryUsed or Utilization when the driver gives none.
const Unread = -1

// Card is one GPU.
type Card struct {
	ID, UUID, Model    string
	Memory, MemoryUsed int64
	Utilization        int
	// Outsider is whose process computes on the card outside the pool, if any.
	Outsider string
	// Unreadable says why the card's state is not known, if so.
	Unreadable string
	// Withheld is set on an unreadable card that the inventory does not vouch for.
	Withheld bool
}

// In reports whether the card is among the ids, by its index or its UUID.
func (c Card) In(ids []string) bool {
	return slices.Contains(ids, c.ID) || (c.UUID != "" && slices.Contains(ids, c.UUID))
}

// IsModel reports whether name is a run of whole words in the card's model, whatever the
// case and punctuation: "a100" and "A100-SXM4" match "NVIDIA A100-SXM4-40GB", "a10" does not.
func (c Card) IsModel(name string) bool {
	wanted, words := strings.Join(modelWords(name), ""), modelWords(c.Model)
	for from := range words {
		for to := from + 1; to <= len(words); to++ {
			if strings.Join(words[from:to], "") == wanted {
				return true
			}
		}
	}
	return false
}

// ModelLabel is the card's model as the value of a label: "a100-sxm4-40gb".
func (c Card) ModelLabel() string {
	return strings.TrimPrefix(strings.Join(modelWords(c.Model), "-"), "nvidia-")
}

func modelWords(model string) []string {
	words := strings.FieldsFunc(strings.ToLower(model), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return words[:min(len(words), 16)]
}
