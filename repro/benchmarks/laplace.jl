# Last-layer Laplace from the equations, with Julia's standard library alone.
# Usage: julia laplace.jl FOLDER la|la_star. The folder's files hold raw float64 values.
using LinearAlgebra

folder, method = ARGS
values(name) = collect(reinterpret(Float64, read(joinpath(folder, name))))
softmax(z) = (e = exp.(z .- maximum(z; dims = 1)); e ./ sum(e; dims = 1))

b = values("bias")
C = length(b)
W = permutedims(reshape(values("weight"), :, C))  # C × D
D = size(W, 2)
F, T = reshape(values("train"), D, :), reshape(values("test"), D, :)  # a column per image
y = Int.(values("labels")) .+ 1
P = softmax(W * F .+ b)

# Parameters are ordered as [vec(W); b], so the logits' Jacobian is [f; 1]' ⊗ I.
if method == "la"  # Kronecker GGN: the mean of ff' times the sum of diag(p) − pp'
    G = Diagonal(vec(sum(P; dims = 2))) - P * P'
    H = cat(kron(F * F' / size(F, 2), G), G; dims = (1, 2))
else  # full empirical Fisher: the sum of each gradient's outer product
    gradients = stack(kron([F[:, n]; 1], P[:, n] .- ((1:C) .== y[n])) for n in axes(F, 2))
    H = gradients * gradients'
end

# 100 Adam steps on log δ, down the negative log marginal likelihood.
function tune(λ, squared_norm)
    x = m = v = 0.0
    for t in 1:100
        δ = exp(x)
        g = (sum(δ ./ (λ .+ δ)) - length(λ) + δ * squared_norm) / 2
        m, v = 0.9m + 0.1g, 0.999v + 0.001g^2
        x -= 0.1 * (m / (1 - 0.9^t)) / (sqrt(v / (1 - 0.999^t)) + 1e-8)
    end
    exp(x)
end

δ = tune(eigvals(Symmetric(H)), sum(abs2, W) + sum(abs2, b))
Σ = inv(cholesky(Symmetric(H + δ * I)))
X = [T; ones(1, size(T, 2))]
variances = vcat((sum(X .* (Σ[c:C:end, c:C:end] * X); dims = 1) for c in 1:C)...)
write(joinpath(folder, "result"), [δ; vec(softmax((W * T .+ b) ./ sqrt.(1 .+ π / 8 .* variances)))])
