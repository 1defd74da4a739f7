package elastic_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pool/pool/elastic"
)

func TestARequestReadsAsWords(t *testing.T) {
	for want, req := range map[string]elastic.Request{
		"1 CPU":                           {},
		"4 CPUs":                          {CPU: 4, MaxCPU: 4},
		"1-8 CPUs":                        {MaxCPU: 8},
		"2 GPUs and 64 GiB":               {GPU: 2, Memory: 64 * elastic.GiB},
		"1 GPU of 40 GiB":                 {GPU: 1, GPUMemory: 40 * elastic.GiB},
		"2 CPUs and 1.5 TiB of scratch":   {CPU: 2, Scratch: 1536 * elastic.GiB},
		"all of its capacity":             {Exclusive: true},
		"1 CPU, gpu=a100 and rack=middle": {Labels: map[string]string{"rack": "middle", "gpu": "a100"}},
	} {
		assert.Equal(t, want, req.String())
		assert.NoError(t, req.Validate())
	}
}

func TestAMeaninglessRequestIsInvalid(t *testing.T) {
	for want, requests := range map[string][]elastic.Request{
		"negative":         {{CPU: -1}, {MaxCPU: -1}, {Memory: -1}, {Scratch: -1}, {GPU: -1}, {GPUMemory: -1}, {GPUShare: -1}},
		"runs backwards":   {{CPU: 4, MaxCPU: 2}},
		"at least one GPU": {{GPUMemory: 1}, {GPUShare: 2}},
	} {
		for _, req := range requests {
			assert.ErrorContains(t, req.Validate(), want, "%#v", req)
		}
	}
}

func TestBytesReadInTheirLargestUnit(t *testing.T) {
	for want, amount := range map[string]elastic.Bytes{
		"0 B": 0, "1023 B": 1023, "1 KiB": elastic.KiB, "1.5 GiB": 1536 * elastic.MiB, "2 PiB": 2048 * elastic.TiB,
	} {
		assert.Equal(t, want, amount.String())
	}
}
