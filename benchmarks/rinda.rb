# Rinda's side of lookup.py. The layout is "label", as in Linda, or "key", where the key is folded into the label.
#   serve LAYOUT SIZE                   holds SIZE tuples, and prints its address
#   read LAYOUT URI SECONDS KEY...      reads by these keys for so long, and prints the time and the tuples as JSON
require "drb/drb"
require "json"
require "rinda/tuplespace"

role, layout, *arguments = ARGV
label = ->(number) { layout == "key" ? :"item-#{number}" : :item }
clock = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC) }

if role == "serve"
  space = Rinda::TupleSpace.new
  Integer(arguments.first).times { |n| space.write([label.(n), n, n + 0.5, format("payload-%08d", n)]) }
  DRb.start_service("druby://127.0.0.1:0", space)
  puts "listening on #{DRb.uri}"
  $stdout.flush
  DRb.thread.join
else
  uri, seconds, *keys = arguments
  space = DRbObject.new_with_uri(uri)
  space.respond_to?(:read) # connects, off the clock
  keys = keys.map { |key| Integer(key) }.cycle
  found = []
  started = clock.()
  deadline = started + Float(seconds)
  keys.each do |n|
    found << space.read([label.(n), n, Float, String], 0)
    break if clock.() >= deadline
  end
  puts JSON.generate([clock.() - started, found])
end
