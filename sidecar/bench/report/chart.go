package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 820
	headHeight = 64
	pairHeight = 62
	barLeft    = 20
	barWidth   = 480
	barHeight  = 14
)

// Chart draws an SVG of the rows that name a Bar, each as a share of its peer.
func Chart(rows []Row) string {
	var pairs []Row
	for _, row := range rows {
		switch i := slices.IndexFunc(pairs, func(pair Row) bool { return pair.Bar == row.Bar }); {
		case row.Bar == "":
		case i < 0:
			pairs = append(pairs, row)
		case row.Ratio() < pairs[i].Ratio():
			pairs[i] = row
		}
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="28" font-size="17" font-weight="bold">Outrigger beside its peers</text>
<text x="%[3]d" y="46" fill="#59636e">Shorter is better. Each pair has its own scale, and shows its least flattering case on typical data.</text>
`, chartWidth, headHeight+pairHeight*len(pairs)+8, barLeft)
	for i, pair := range pairs {
		top := headHeight + pairHeight*i
		longest := max(pair.Ours.Median(), pair.Theirs.Median())
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-size="13"><tspan font-weight="bold">%s:</tspan> %s</text>`+"\n",
			barLeft, top+12, html.EscapeString(pair.Bar), html.EscapeString(pair.Measure))
		bar := func(y int, colour string, value float64, label string) {
			width := max(1, barWidth*value/longest)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s %s</text>`+"\n",
				barLeft, y, width, barHeight, colour, barLeft+width+6, y+11, number(value), html.EscapeString(label))
		}
		bar(top+19, "#afb8c1", pair.Theirs.Median(), pair.Peer)
		bar(top+21+barHeight, "#0969da", pair.Ours.Median(), fmt.Sprintf("Outrigger (%.1fx)", pair.Ratio()))
	}
	return svg.String() + "</svg>\n"
}
