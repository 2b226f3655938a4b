"""Region trees and graphs: which cells belong together."""
