package main

import (
	"bytes"
	"fmt"
	"math"
)

// plotStorms draws a panel for each storm, with a line for the paced fleet and one for the other if it has run, as SVG.
func plotStorms(o *options, fleets [][]storm) []byte {
	paced := fleets[0]
	const panel, left, top, width, height, ticks = 440, 60, 70, 350, 200, 5
	var svg bytes.Buffer
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d 320" font-family="sans-serif" font-size="12">`, panel*len(paced))
	add(`<rect width="100%%" height="100%%" fill="white"/>`)
	add(`<text x="%d" y="22" font-size="14">Requests a second from %d nodes with %d Pods</text>`, left, o.nodes, o.nodes*o.podsPerNode)
	styles := []string{`stroke="#1f6feb"`, `stroke="#c2410c" stroke-dasharray="5 3"`}
	for i, name := range []string{"with pacing", "without"}[:len(fleets)] {
		add(`<path d="M%d 18h24" stroke-width="2" %s/><text x="%d" y="22">%s</text>`, panel+left+130*i, styles[i], panel+left+130*i+30, name)
	}
	for i := range paced {
		var lines []storm
		for _, storms := range fleets {
			lines = append(lines, storms[i])
		}
		var seconds, most float64
		for _, line := range lines {
			for _, r := range line.rates {
				seconds, most = max(seconds, r.at.Seconds()), max(most, r.perSecond)
			}
		}
		seconds, most = ticks*roundStep(seconds/ticks), ticks*roundStep(most/ticks)
		add(`<g transform="translate(%d %d)">`, i*panel+left, top)
		add(`<text y="-14" font-weight="bold">When %s</text>`, paced[i].name)
		add(`<text x="%d" y="%d" text-anchor="middle">seconds</text>`, width/2, height+38)
		for tick := range ticks + 1 {
			x, y := width*tick/ticks, height-height*tick/ticks
			add(`<path d="M0 %dh%d" stroke="#ddd"/><text x="-6" y="%d" text-anchor="end">%g</text>`, y, width, y+4, most*float64(tick)/ticks)
			add(`<text x="%d" y="%d" text-anchor="middle">%g</text>`, x, height+18, seconds*float64(tick)/ticks)
		}
		for j, line := range lines {
			var points bytes.Buffer
			for _, r := range line.rates {
				fmt.Fprintf(&points, "%.1f,%.1f ", width*r.at.Seconds()/seconds, height*(1-r.perSecond/most))
			}
			add(`<polyline fill="none" stroke-width="2" %s points="%s"/>`, styles[j], bytes.TrimSpace(points.Bytes()))
		}
		add(`</g>`)
	}
	add(`</svg>`)
	return svg.Bytes()
}

// roundStep returns the least of 1, 2, 4, 5, 10, 20, … that is no less than a value.
func roundStep(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(max(value, 1))))
	for _, factor := range []float64{1, 2, 4, 5} {
		if factor*unit >= value {
			return factor * unit
		}
	}
	return 10 * unit
}
